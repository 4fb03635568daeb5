/* Projecting embedded tokens, each only once. */

/* Give each token that has no place the next one, and list these. False if they overflow `room`. */
static bool place_tokens(Ids tokens, int64_t *places, int64_t *filled, Index room, int64_t *fresh) {
    for (Index row = 0; row < tokens.count; row++) {
        int64_t id = tokens.at[row];
        if (places[id]) continue;
        if (*filled == room) return false;
        *fresh++ = id, places[id] = ++*filled;
    }
    return true;
}

ENTRY(project_tokens, 7) {
    Matrix table = matrix(args[0], ANY, ANY, READ), stored = matrix(args[5], ANY, ANY, WRITE);
    Ids tokens = ids(args[1], ANY, table.rows, READ);
    Product product = {.left = table,
                       .packed = packed(args[2], table.columns, stored.columns),
                       .addend = vector(args[3], stored.columns, OPTIONAL)};
    int64_t *places = (int64_t *)ids(args[4], table.rows + 1, ANY, WRITE).at;
    int64_t *found = (int64_t *)ids(args[6], tokens.count, ANY, WRITE).at;
    int64_t *fresh = scratch(tokens.count * sizeof(int64_t));
    if (!require(stored.rows >= MIN(tokens.count, table.rows), "the store is too small for a batch")) return;
    int64_t *filled = places + table.rows, before = *filled;
    if (!require(0 <= before && before <= stored.rows, "a token's place is wrong")) return;

    if (!place_tokens(tokens, places, filled, stored.rows, fresh)) {
        memset(places, 0, (table.rows + 1) * sizeof(int64_t)), before = 0;
        place_tokens(tokens, places, filled, stored.rows, fresh);
    }
    for (Index row = 0; row < tokens.count; row++) found[row] = places[tokens.at[row]] - 1;
    product.left.index = fresh, product.left.rows = *filled - before;
    product.out = block_of(stored, before, product.left.rows, 0, stored.columns);
    if (product.left.rows) run_products(&product, 1, 1);
    if (failed()) memset(places, 0, (table.rows + 1) * sizeof(int64_t)); /* the new places hold nothing */
}
