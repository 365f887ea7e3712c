/* Refusals whose cause a test cannot set up, since it is the kernel's configuration. */
#include "targets/process/access.h"
#include "unit.h"

#include <linux/capability.h>

static struct access_facts own_process(void) {
    return (struct access_facts){
        .pid = 42, .our_uid = 1000, .their_uid = 1000, .is_same_group = true, .is_dumpable = true};
}

static void assert_says(struct access_facts facts, const char *cause, const char *remedy) {
    struct error error;
    access_explain(&facts, &error);
    assert_int_equal(error.kind, facts.tracer_pid ? ERROR_ALREADY_TRACED : ERROR_PERMISSION_DENIED);
    assert_non_null(strstr(error.message, "process 42"));
    assert_non_null(strstr(error.message, cause));
    assert_non_null(strstr(error.message, remedy));
}

TEST(yama_is_named_with_its_setting) {
    struct access_facts facts = own_process();
    facts.yama_scope = 1;
    assert_says(facts, "ptrace_scope is 1", "sysctl kernel.yama.ptrace_scope=0");
    facts.yama_scope = 3;
    facts.our_capabilities = 1 << CAP_SYS_PTRACE;
    assert_says(facts, "ptrace_scope is 3", "reboot");
}

TEST(yama_is_not_blamed_when_lowering_it_would_not_help) {
    struct access_facts facts = own_process();
    facts.yama_scope = 1;
    facts.is_dumpable = false;
    assert_says(facts, "not dumpable", "as root");
    facts.their_capabilities = 1 << CAP_NET_RAW;
    assert_says(facts, "has capabilities", "as root");
    facts.is_same_group = false;
    assert_says(facts, "another group", "as root");
    facts.their_uid = 33;
    assert_says(facts, "another user (uid 33", "as that user");
}

TEST(root_is_told_of_the_capability_or_of_a_policy) {
    struct access_facts facts = own_process();
    facts.our_uid = 0;
    assert_says(facts, "lacks the capability", "--cap-add=SYS_PTRACE");
    facts.our_capabilities = 1 << CAP_SYS_PTRACE;
    assert_says(facts, "security policy", "outside the sandbox");
}

TEST(another_tracer_is_named) {
    struct access_facts facts = own_process();
    facts.tracer_pid = 77;
    assert_says(facts, "tracer PID 77", "detach");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yama_is_named_with_its_setting),
        cmocka_unit_test(yama_is_not_blamed_when_lowering_it_would_not_help),
        cmocka_unit_test(root_is_told_of_the_capability_or_of_a_policy),
        cmocka_unit_test(another_tracer_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
