#include "unwind/site.h"

#include "unwind/analysis/machine.h"
#include "unwind/go_runtime.h"

enum {
    MAX_STRAIGHT_RUN = 6,
    MAX_TRAMPOLINE_SIZE = 12,
};

bool is_sigreturn(const struct arch *arch, int64_t syscall_number) {
    for (size_t i = 0; i < arch->signal_frame_count; i++) {
        if (arch->signal_frames[i].return_syscall == syscall_number)
            return true;
    }
    return false;
}

static struct syscall_ahead find_syscall(const struct arch *arch, const struct code_viewer *viewer,
                                         uint64_t address) {
    struct machine machine;
    machine_init(&machine, arch);
    struct instruction instruction;
    for (int count = 0;
         count < MAX_STRAIGHT_RUN && arch->decode(arch, viewer, address, &instruction); count++) {
        struct value number = machine.registers[arch->syscalls.number_slot];
        if (instruction.enters_kernel && (number.kind == VALUE_CONSTANT || count == 0) &&
            values_related(machine_sp(&machine), value_initial(arch->sp_slot)))
            return (struct syscall_ahead){count == 0 ? SYSCALL_IN_REGISTER : number.offset,
                                          machine_sp(&machine).offset};
        if (instruction.enters_kernel || instruction.is_padding ||
            (instruction.flow != FLOW_NEXT && !instruction.is_helper_call))
            break;
        machine_run(&machine, &instruction);
        address += instruction.size;
    }
    return (struct syscall_ahead){NO_SYSCALL};
}

struct stray_code {
    struct code_viewer viewer;
    uint64_t address;
    uint8_t bytes[MAX_TRAMPOLINE_SIZE];
};

static struct bytes view_stray(const struct code_viewer *viewer, uint64_t address) {
    const struct stray_code *code = (const struct stray_code *)viewer;
    return bytes_from((struct bytes){code->bytes, sizeof code->bytes}, address - code->address);
}

struct syscall_ahead stray_syscall_ahead(const struct arch *arch, struct reader *memory,
                                         uint64_t runtime_address) {
    struct stray_code code = {{view_stray}, runtime_address & ~arch_mode_mask(arch)};
    if (!code.address || !memory->read(memory, code.address, code.bytes, sizeof code.bytes))
        return (struct syscall_ahead){NO_SYSCALL};
    return find_syscall(arch, &code.viewer, runtime_address);
}

static void find_call(struct site *site, const struct code *code, uint64_t return_address) {
    struct instruction call;
    site->follows_call = code_find_call(code, return_address, &call);
    if (!site->follows_call)
        return;
    site->instruction_address = call.address;
    site->follows_helper_call = call.is_helper_call;
    site->target_kind = call.target_kind;
    site->target = call.target;
    const struct elf_image *image = code_image(code);
    const struct elf_section *section = image && call.target_kind == TARGET_DIRECT
                                            ? elf_image_code_section(image, call.target)
                                            : NULL;
    if (section && strstr(section->name, "plt")) {
        site->target_kind = TARGET_SLOT;
        site->target = code->arch->decode_plt(image, section, call.target);
    }
}

static bool is_fiber_base(const struct code *code, uint64_t return_address) {
    for (size_t i = 0; i < code->arch->fiber_base_count; i++) {
        const struct fiber_base *base = &code->arch->fiber_bases[i];
        struct bytes bytes =
            code_view(code, code_in_mode(code, return_address, 0) - base->size_before);
        size_t matched = 0;
        while (matched < MIN(base->size, bytes.size) &&
               (base->pattern[matched] < 0 || base->pattern[matched] == bytes.data[matched]))
            matched++;
        if (matched == base->size)
            return true;
    }
    return false;
}

static void describe_return(struct site *site, const struct code *code, uint64_t address) {
    const struct arch *arch = code->arch;
    find_call(site, code, address);
    if (!site->table_row || !site->follows_call || arch_has_link_register(arch))
        site->syscall = find_syscall(arch, &code->viewer, address);
    /* clone calls the thread's function, and ends the thread when that returns. */
    if (site->follows_call && site->syscall.number == arch->syscalls.exit_number)
        site->base = BASE_OF_THREAD;
    else if (!site->follows_call && is_fiber_base(code, address))
        site->base = BASE_OF_FIBER;
    else if (code_is_go(code))
        site->base = go_stack_base(code, address - 1);
    /* Virtual machines push return addresses of their own, and Go does to preempt a goroutine.
     * A core's module may have no code to look at. */
    site->may_be_returned_to =
        site->follows_call || site->base != BASE_NONE || is_sigreturn(arch, site->syscall.number) ||
        (site->table_row && site->table_row->signal_frame) || !code_image(code) ||
        code_is_go(code) || code_view(code, address - 1).size == 0;
}

const struct site *site_of(const struct code *code, uint64_t address, bool is_return_address) {
    enum note_kind kind = is_return_address ? NOTE_RETURN_SITE : NOTE_INTERRUPTED_SITE;
    const struct site *known = code_recall(code, kind, address);
    if (known)
        return known;
    struct site site = {
        .table_row =
            address_map_table_row(code->map, code->mapping,
                                  code->bias + code_in_mode(code, address, 0) - is_return_address),
        .instruction_address = address,
        .target_kind = TARGET_COMPUTED,
        .syscall = {NO_SYSCALL},
    };
    if (is_return_address)
        describe_return(&site, code, address);
    else if (!site.table_row || arch_has_link_register(code->arch))
        site.syscall = find_syscall(code->arch, &code->viewer, address);
    return code_remember(code, kind, address, &site, sizeof site);
}
