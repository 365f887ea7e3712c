#include "cli/process_list.h"

#include "support/terminal.h"

enum {
    MAX_INDENT = 40
};

void print_process_json(FILE *out, const struct reply *reply, const struct tree_member *process) {
    if (reply->result) {
        fwrite(reply->result->str, 1, reply->result->len - strlen("}"), out);
    } else {
        g_autofree char *error = cJSON_PrintUnformatted(reply->error);
        if (process->pid)
            fprintf(out, "{\"pid\":%d,\"error\":%s", process->pid, error);
        else
            fprintf(out, "{\"error\":%s", error);
    }
    if (process->parent)
        fprintf(out, ",\"parent\":%d", process->parent);
    fputc('}', out);
}

bool has_left_tree(const struct reply *reply, const struct tree_member *process) {
    return process->depth > 0 && reply->error &&
           json_integer(reply->error, "code") == error_code(ERROR_NO_SUCH_PROCESS);
}

void print_outline(FILE *out, const GArray *members) {
    if (members->len < 2)
        return;
    int top = g_array_index(members, struct tree_member, 0).depth;
    for (size_t i = 0; i < members->len; i++) {
        const struct tree_member *member = &g_array_index(members, struct tree_member, i);
        g_autofree char *name = terminal_text(member->name);
        fprintf(out, "%*s%d %s\n", CLAMP(2 * (member->depth - top), 0, MAX_INDENT), "", member->pid,
                name);
    }
    fputc('\n', out);
}
