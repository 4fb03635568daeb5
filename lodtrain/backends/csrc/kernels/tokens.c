/* Projecting embedded tokens, each only once. */

/* out = left @ weight + bias, for the rows that the two indices list. */
static void project_listed(Product *like, const int64_t *ids, Matrix out, const int64_t *places,
                           Index count) {
    like->left.index = ids, like->left.rows = count;
    like->out = out, like->out.index = places, like->out.rows = count;
    like->claimed = like->done = 0;
    if (count) run_products(like, 1, 1);
}

ENTRY(project_tokens, 7) {
    Matrix table = matrix(args[0], ANY, ANY, READ), out = matrix(args[6], ANY, ANY, WRITE);
    Ids tokens = ids(args[1], out.rows, table.rows, READ);
    Product product = {.left = table,
                       .packed = packed(args[2], table.columns, out.columns),
                       .addend = vector(args[3], out.columns, OPTIONAL)};
    int64_t *places = (int64_t *)ids(args[4], table.rows + 1, ANY, WRITE).at;
    Matrix stored = matrix(args[5], ANY, out.columns, WRITE);
    int64_t *lists = scratch(6 * out.rows * sizeof(int64_t));
    if (failed()) return;
    int64_t *filled = places + table.rows;
    for (Index row = 0; row < out.rows; row++)
        require(0 <= places[tokens.at[row]] && places[tokens.at[row]] <= *filled, "a token's place is wrong");
    if (!require(0 <= *filled && *filled <= stored.rows, "a token's place is wrong")) return;

    /* Pairs of lists, from and to: for the tokens that are new, those that find no room, and those stored. */
    enum { NEW, LEFT_OUT, STORED };
    int64_t *from[3], *to[3];
    Index counts[3] = {0};
    for (int list = 0; list < 3; list++)
        from[list] = lists + 2 * list * out.rows, to[list] = from[list] + out.rows;
    for (Index row = 0; row < out.rows; row++) {
        int64_t id = tokens.at[row];
        if (!places[id] && *filled < stored.rows)
            from[NEW][counts[NEW]] = id, to[NEW][counts[NEW]++] = *filled, places[id] = ++*filled;
        int list = places[id] ? STORED : LEFT_OUT;
        from[list][counts[list]] = places[id] ? places[id] - 1 : id, to[list][counts[list]++] = row;
    }
    project_listed(&product, from[NEW], stored, to[NEW], counts[NEW]);
    project_listed(&product, from[LEFT_OUT], out, to[LEFT_OUT], counts[LEFT_OUT]);
    stored.index = from[STORED], out.index = to[STORED];
    parallel_range(copy_rows, &(Transfer){stored, out}, counts[STORED], counts[STORED] * out.columns);
}
