// Waits at the end of calls that C++ names in different ways. With -DLARGE it also uses enough of
// the standard library to make a large program full of inlined templates.
#include <algorithm>
#include <iostream>
#include <map>
#include <regex>
#include <string>
#include <unistd.h>
#include <vector>

#define INLINED inline __attribute__((always_inline))
#define CALLED __attribute__((noinline))

static volatile int sink;

namespace shop {
namespace {
CALLED void wait_for_customer() {
    char byte;
    std::cout << "ready" << std::endl;
    sink = static_cast<int>(read(STDIN_FILENO, &byte, 1)); // @wait_for_customer
}

struct Bell {
    INLINED void ring() {
        wait_for_customer(); // @ring
        sink = 1;
    }
};
} // namespace

template <typename Coin> struct Till {
    INLINED void open(Coin coin) const {
        Bell().ring(); // @open
        sink = static_cast<int>(coin);
    }
};

struct Counter {
    void serve(const std::vector<int> &basket);
};

CALLED void Counter::serve(const std::vector<int> &basket) {
    auto pay = [&]() __attribute__((always_inline)) {
        Till<long>().open(basket.size()); // @pay
    };
    pay(); // @serve
}
} // namespace shop

#ifdef LARGE
static void count_words(const std::string &pattern) {
    std::regex word(pattern);
    std::map<std::string, int> counts;
    for (std::string line; std::getline(std::cin, line);) {
        for (std::sregex_iterator match(line.begin(), line.end(), word), end; match != end; ++match)
            counts[match->str()]++;
    }
    std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const auto &a, const auto &b) { return a.second > b.second; });
    for (const auto &entry : sorted)
        std::cout << entry.first << ' ' << entry.second << '\n';
}
#endif

int main(int count, char **arguments) {
#ifdef LARGE
    count_words(arguments[count - 1]);
#endif
    shop::Counter().serve(std::vector<int>(count)); // @main
    return arguments == nullptr;
}
