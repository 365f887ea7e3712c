// Two transfers between the same accounts, in opposite directions.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

namespace bank {
std::mutex checking, savings;
}

static std::atomic<int> holders;

static void transfer(std::mutex *from, std::mutex *to) {
    std::lock_guard<std::mutex> first(*from);
    for (holders++; holders < 2;)
        std::this_thread::yield();
    std::lock_guard<std::mutex> second(*to);
}

int main() {
    std::thread one(transfer, &bank::checking, &bank::savings);
    std::thread other(transfer, &bank::savings, &bank::checking);
    std::puts("ready");
    std::fflush(stdout);
    one.join();
    other.join();
}
