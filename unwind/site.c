#include "unwind/site.h"

#include "unwind/analysis/machine.h"
#include "unwind/go_runtime.h"

enum {
    MAX_STRAIGHT_RUN = 6
};

const struct signal_frame_layout *signal_frame_of(const struct arch *arch, int64_t syscall_number) {
    for (size_t i = 0; i < arch->signal_frame_count; i++) {
        if (arch->signal_frames[i].return_syscall == syscall_number)
            return &arch->signal_frames[i];
    }
    return NULL;
}

static void find_syscall(struct site *site, const struct code *code, uint64_t address) {
    const struct arch *arch = code->arch;
    struct machine machine;
    machine_init(&machine, arch);
    struct instruction instruction;
    for (int count = 0; count < MAX_STRAIGHT_RUN && code_decode(code, address, &instruction);
         count++) {
        if (instruction.enters_kernel) {
            struct value number = machine.registers[arch->syscalls.number_slot];
            if (!values_related(machine_sp(&machine), value_initial(arch->sp_slot)))
                return;
            site->syscall_sp_offset = machine_sp(&machine).offset;
            if (number.kind == VALUE_CONSTANT || count == 0)
                site->syscall_number = count == 0 ? SYSCALL_IN_REGISTER : number.offset;
            return;
        }
        if (instruction.is_padding ||
            (instruction.flow != FLOW_NEXT && !instruction.is_helper_call))
            return;
        machine_run(&machine, &instruction);
        address += instruction.size;
    }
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
        struct bytes bytes = code_view(code, return_address - base->size_before);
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
    if (!site->table_row || !site->follows_call)
        find_syscall(site, code, address);
    /* clone calls the thread's function, and ends the thread when that returns. */
    if (site->follows_call && site->syscall_number == arch->syscalls.exit_number)
        site->base = BASE_OF_THREAD;
    else if (!site->follows_call && is_fiber_base(code, address))
        site->base = BASE_OF_FIBER;
    else if (code_is_go(code))
        site->base = go_stack_base(code, address - 1);
    /* Virtual machines push return addresses of their own, and Go does to preempt a goroutine. */
    site->may_be_returned_to = site->follows_call || site->base != BASE_NONE ||
                               signal_frame_of(arch, site->syscall_number) ||
                               (site->table_row && site->table_row->signal_frame) ||
                               !code_image(code) || code_is_go(code);
}

const struct site *site_of(const struct code *code, uint64_t address, bool is_return_address) {
    enum note_kind kind = is_return_address ? NOTE_RETURN_SITE : NOTE_INTERRUPTED_SITE;
    const struct site *known = code_recall(code, kind, address);
    if (known)
        return known;
    struct site site = {
        .table_row = address_map_table_row(code->map, code->mapping,
                                           code->bias + address - is_return_address),
        .instruction_address = address,
        .target_kind = TARGET_COMPUTED,
        .syscall_number = NO_SYSCALL,
    };
    if (is_return_address)
        describe_return(&site, code, address);
    else if (!site.table_row)
        find_syscall(&site, code, address);
    return code_remember(code, kind, address, &site, sizeof site);
}
