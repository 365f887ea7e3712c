#include "cfi/row.h"

static size_t index_of(const struct cfi_row *row, unsigned column) {
    size_t index = 0;
    while (index < row->rule_count && row->rules[index].column != column)
        index++;
    return index;
}

const struct cfi_rule *cfi_row_rule(const struct cfi_row *row, unsigned column) {
    size_t index = index_of(row, column);
    return index < row->rule_count ? &row->rules[index] : NULL;
}

bool cfi_row_set(struct cfi_row *row, struct cfi_rule rule) {
    size_t index = index_of(row, rule.column);
    if (index == CFI_MAX_RULES)
        return false;
    row->rules[index] = rule;
    row->rule_count += index == row->rule_count;
    return true;
}

void cfi_row_unset(struct cfi_row *row, unsigned column) {
    size_t index = index_of(row, column);
    if (index < row->rule_count)
        row->rules[index] = row->rules[--row->rule_count];
}
