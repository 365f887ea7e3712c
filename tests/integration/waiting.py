"""For the tests that use the programs in tests/programs/waits."""

# Debian has the kernel's headers, which serve both word sizes, in the 64-bit directory only.
I386 = "-m32 -idirafter /usr/include/x86_64-linux-gnu"


def flags_of(words):
    return words.replace("-m32", I386).split()
