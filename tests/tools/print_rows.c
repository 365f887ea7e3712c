/* print_rows FILE: for each hex address on standard input, prints the file's CFI row there, with
 * rules in readelf's notation: "r7+16 3=c-16 16=c-8". */
#include "modules/unwind_tables.h"
#include "support/scoped.h"

#include <inttypes.h>
#include <stdio.h>

static void print_rule(const struct cfi_rule *rule) {
    if (rule->kind == CFI_AT_CFA || rule->kind == CFI_CFA_PLUS)
        printf(" %u=%c%+" PRId64, rule->column, rule->kind == CFI_AT_CFA ? 'c' : 'v', rule->offset);
    else if (rule->kind == CFI_REGISTER_PLUS)
        printf(" %u=r%u", rule->column, rule->base);
    else if (rule->kind == CFI_SAME_VALUE)
        printf(" %u=s", rule->column);
    else if (rule->kind != CFI_UNDEFINED)
        printf(" %u=%s", rule->column, rule->kind == CFI_AT_EXPRESSION ? "exp" : "vexp");
}

static int compare_columns(const void *a, const void *b) {
    return ((const struct cfi_rule *)a)->column - ((const struct cfi_rule *)b)->column;
}

static void print_row(struct cfi_row *row) {
    if (row->cfa.kind == CFI_REGISTER_PLUS)
        printf("r%u%+" PRId64, row->cfa.base, row->cfa.offset);
    else
        fputs(row->cfa.kind == CFI_VALUE_EXPRESSION ? "exp" : "undefined", stdout);
    qsort(row->rules, row->rule_count, sizeof *row->rules, compare_columns);
    for (size_t i = 0; i < row->rule_count; i++)
        print_rule(&row->rules[i]);
}

int main(int count, char **arguments) {
    SCOPED_DESCRIPTOR file = file_open_regular(FILE_OUR_ROOT, arguments[count - 1]);
    struct error error;
    struct elf_image *image = elf_image_create(file, &error);
    if (!image) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    struct unwind_tables tables;
    unwind_tables_init(&tables, image);
    for (char line[32]; fgets(line, sizeof line, stdin); putchar('\n')) {
        struct cfi_row row;
        if (unwind_tables_find(&tables, strtoull(line, NULL, 16), &row))
            print_row(&row);
    }
    unwind_tables_deinit(&tables);
    elf_image_destroy(image);
    return EXIT_SUCCESS;
}
