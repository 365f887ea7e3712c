#include "support/address_table.h"

#include <glib.h>

enum {
    FIRST_CAPACITY = 8
};

void address_table_deinit(struct address_table *table) {
    g_free(table->slots);
    *table = (struct address_table){0};
}

static void grow(struct address_table *table) {
    struct address_table old = *table;
    table->capacity = MAX(FIRST_CAPACITY, old.capacity * 2);
    table->slots = g_new0(struct address_slot, table->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].value)
            *address_table_slot(table, old.slots[i].key) = old.slots[i];
    }
    address_table_deinit(&old);
}

void address_table_put(struct address_table *table, uint64_t key, void *value) {
    if (table->count * 2 >= table->capacity)
        grow(table);
    struct address_slot *slot = address_table_slot(table, key);
    table->count += !slot->value;
    *slot = (struct address_slot){key, value};
}
