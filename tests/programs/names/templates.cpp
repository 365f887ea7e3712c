// Functions whose names are long, before or after demangling.
#include <utility>

template <class A, class B> struct Pair {};

template <int Depth> struct Tree {
    using Type = Pair<typename Tree<Depth - 1>::Type, typename Tree<Depth - 1>::Type>;
};

template <> struct Tree<0> {
    using Type = int; // The end of the recursion.
};

void doubling(Tree<30>::Type *) {
}

void counting(std::make_integer_sequence<int, 1000>) {
}

int main() {
}
