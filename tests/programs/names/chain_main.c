#include "../common.h"
#include "chain.h"

int main(void) {
    chain_enter(); // @main
    return chain_sink == 1;
}
