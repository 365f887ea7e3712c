/* Prints the return addresses of a stopped process whose files have had their tables wiped, as
 * libdwfl finds them from the whole files: each is beside its wiped copy, named COPY.whole.
 *
 *   true_stacks PID
 *
 * One line for each thread: its id, its addresses in hex, and "whole" if the walk ended cleanly. */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

static int find_whole_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                           char **file_name, Elf **elf) {
    g_autofree char *path = g_strconcat(name, ".whole", NULL);
    int file = open(path, O_RDONLY);
    return file >= 0 ? file : dwfl_linux_proc_find_elf(module, data, name, base, file_name, elf);
}

static int print_frame(Dwfl_Frame *frame, void *unused) {
    (void)unused;
    Dwarf_Addr pc;
    if (!dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    printf(" %" PRIx64, pc);
    return DWARF_CB_OK;
}

static int print_thread(Dwfl_Thread *thread, void *unused) {
    printf("%d", dwfl_thread_tid(thread));
    puts(dwfl_thread_getframes(thread, print_frame, unused) == 0 ? " whole" : " broken");
    return DWARF_CB_OK;
}

int main(int argument_count, char **arguments) {
    static const Dwfl_Callbacks callbacks = {find_whole_file, dwfl_build_id_find_debuginfo};
    int pid = argument_count == 2 ? (int)strtol(arguments[1], NULL, 10) : 0;
    Dwfl *dwfl = dwfl_begin(&callbacks);
    int failed = dwfl_linux_proc_report(dwfl, pid) || dwfl_report_end(dwfl, NULL, NULL) ||
                 dwfl_linux_proc_attach(dwfl, pid, false) ||
                 dwfl_getthreads(dwfl, print_thread, NULL);
    if (failed)
        fprintf(stderr, "true_stacks PID: %s\n", dwfl_errmsg(-1));
    dwfl_end(dwfl);
    return failed;
}
