#include "cli/interruption.h"

#include "server/service.h"

#include <signal.h>

static const int stop_signals[] = {STOP_SIGNALS};
static struct sigaction earlier[G_N_ELEMENTS(stop_signals)];
static volatile sig_atomic_t noted_signal;

static void note(int number) {
    noted_signal = number;
}

void interruption_defer(void) {
    struct sigaction deferral = {.sa_handler = note, .sa_flags = SA_RESTART | SA_RESETHAND};
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        sigaction(stop_signals[i], NULL, &earlier[i]);
        if (earlier[i].sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &deferral, NULL);
    }
}

int interruption_signal(void) {
    return noted_signal;
}

void interruption_allow(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        sigaction(stop_signals[i], &earlier[i], NULL);
    if (noted_signal)
        raise(noted_signal);
}
