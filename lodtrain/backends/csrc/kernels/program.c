/* A program is (storages, instructions), as ../../native_machine.py writes it. A run gives its sizes and
 * arrays.
 *
 * A storage is an array of the program's own, an input, or a Reference whose `storage` is a slot of the arena
 * and whose `offset` is its size in bytes. Storages that are never needed at the same time share a slot. */
static const double LARGEST_SIZE = 0x1p48;

typedef struct {
    char *data;
    Index bytes;
    bool writable;
} Storage;

static Index size_at(Size size, Argument inputs) {
    double found = size.base + (size.input < 0 ? 0 : size.factor * number(item(inputs, size.input)));
    if (found > LARGEST_SIZE) fail(OUT_OF_MEMORY, "out of memory");
    return require(found >= 0, "a program got a negative size") ? (Index)found : 0;
}

/* An input that a program's part does not use may be absent. */
static Storage storage_of(Argument array) {
    if (array->kind == NOTHING) return (Storage){0};
    if (!require(array->kind == ARRAY && array->bytes >= 0, "a program's storage is a contiguous array"))
        return (Storage){0};
    return (Storage){array->data, array->bytes, array->writable};
}

static void resolve_view(Value *value, Argument inputs, const Storage *storages, Index count) {
    const Reference *view = &value->reference;
    if (!require(0 <= view->storage && view->storage < count && 1 <= view->rank && view->rank <= 2 &&
                     0 <= view->dtype && view->dtype < OTHER_DTYPE,
                 "a program holds a wrong reference"))
        return;
    Storage storage = storages[view->storage];
    Index entry = size_of(view->dtype), offset = size_at(view->offset, inputs);
    double last = offset;
    bool is_empty = false;
    for (int axis = 0; axis < view->rank; axis++) {
        value->shape[axis] = size_at(view->shape[axis], inputs);
        value->strides[axis] = size_at(view->strides[axis], inputs) * entry;
        last += (value->shape[axis] - 1.0) * (value->strides[axis] / entry);
        is_empty |= !value->shape[axis];
    }
    if (!require(storage.data && (is_empty || (last + 1) * entry <= storage.bytes),
                 "a program reaches past the end of an array"))
        return;
    value->kind = ARRAY, value->data = storage.data + (is_empty ? 0 : offset * entry);
    value->dtype = view->dtype, value->rank = view->rank, value->picks = view->picks;
    value->writable = storage.writable;
}

/* A view's reference has a rank, and stays in its value for the next run. */
static void resolve(Value *value, Argument inputs, const Storage *storages, Index count) {
    for (Index i = 0; i < value->count && !failed(); i++) resolve(value->items[i], inputs, storages, count);
    if (value->reference.rank) resolve_view(value, inputs, storages, count);
    else if (value->kind == REFERENCE &&
             require(value->reference.input >= 0, "a program holds a wrong reference"))
        value->resolved = (Value *)item(inputs, value->reference.input);
}

/* The first input is the arena. Returns the bytes of it that the run takes; if it has fewer, nothing is run.
 */
static Index run_program(Value *program, Argument inputs) {
    Argument declared = item(program, 0), instructions = item(program, 1);
    Index count = length_of(declared), needed = 64;
    Storage arena = storage_of(item(inputs, 0)), *storages = scratch(count * sizeof(Storage));
    Index *slots = scratch(count * sizeof(Index)); /* each one's size, and then where it starts */
    if (failed()) return 0;
    memset(slots, 0, count * sizeof(Index));
    for (Index i = 0; i < count && !failed(); i++) {
        const Value *own = declared->items[i];
        Index slot = own->reference.storage;
        if (own->kind != REFERENCE) storages[i] = storage_of(own);
        else if (own->reference.input >= 0) storages[i] = storage_of(item(inputs, own->reference.input));
        else if (require(0 <= slot && slot < count, "a program holds a wrong reference")) {
            storages[i] = (Storage){NULL, size_at(own->reference.offset, inputs), arena.writable};
            slots[slot] = MAX(slots[slot], ceil_div(storages[i].bytes, 64) * 64);
        }
    }
    Index start = -(uintptr_t)arena.data % 64;
    for (Index slot = 0; slot < count; slot++) {
        Index bytes = slots[slot];
        slots[slot] = start, start += bytes, needed += bytes;
    }
    if (failed() || needed > arena.bytes) return needed;
    for (Index i = 0; i < count; i++) {
        const Value *own = declared->items[i];
        if (own->kind == REFERENCE && own->reference.input < 0)
            storages[i].data = arena.data + slots[own->reference.storage];
    }
    resolve((Value *)instructions, inputs, storages, count);
    for (Index i = 0; i < length_of(instructions) && !failed(); i++) {
        context->scratch_used = 0;
        run_instruction(item(instructions, i));
    }
    return needed;
}
