"""Programs for other architectures, built by Debian's cross compilers and run by qemu-user."""

from dataclasses import dataclass
from pathlib import Path

from harness import Word
from wiping import wipe


@dataclass(frozen=True)
class Variant:
    arch: str  # As stackd names it.
    triple: str
    qemu: str
    flags: tuple[str, ...] = ()
    library_folder: str = "lib"

    @property
    def compiler(self) -> str:
        return f"{self.triple}-gcc"

    @property
    def libc(self) -> Path:
        return next(Path("/usr", self.triple, self.library_folder).glob("libc.so.6*"))

    def make_root(self, root: Path, is_wiped: bool) -> Path:
        """A sysroot with the C library and the loader, under each folder that a program names."""
        (root / "lib").mkdir(parents=True)
        for folder in ("lib32", "lib64"):
            (root / folder).symlink_to("lib")
        loaders = [*self.libc.parent.glob("ld*.so*")] or self.libc.parent.glob("../lib64/ld*.so*")
        for source in [self.libc, *loaders]:
            if is_wiped:
                wipe(source, root / "lib" / source.name)
            else:
                (root / "lib" / source.name).write_bytes(source.read_bytes())
        return root

    def command(self, root: Path, *options: Word) -> list[Word]:
        return [f"qemu-{self.qemu}", "-L", root, "-E", "LD_LIBRARY_PATH=/lib", *options]


TABLES = "-fasynchronous-unwind-tables"

VARIANTS = {
    "aarch64": Variant("aarch64", "aarch64-linux-gnu", "aarch64"),
    "aarch64-signed": Variant("aarch64", "aarch64-linux-gnu", "aarch64",
                              ("-mbranch-protection=pac-ret+leaf", "-fstack-clash-protection")),
    "arm": Variant("arm", "arm-linux-gnueabihf", "arm", ("-marm",)),
    "thumb": Variant("arm", "arm-linux-gnueabihf", "arm", ("-mthumb",)),
    "thumb-ehabi": Variant("arm", "arm-linux-gnueabihf", "arm",
                           ("-g0", "-funwind-tables", "-static-libgcc")),
    "riscv64": Variant("riscv64", "riscv64-linux-gnu", "riscv64", (TABLES,)),
    "ppc": Variant("ppc", "powerpc-linux-gnu", "ppc"),
    "ppc64": Variant("ppc64", "powerpc64-linux-gnu", "ppc64"),
    "ppc64le": Variant("ppc64le", "powerpc64le-linux-gnu", "ppc64le"),
    "sparc": Variant("sparc", "sparc64-linux-gnu", "sparc32plus", ("-m32", TABLES), "lib32"),
    "sparc64": Variant("sparc64", "sparc64-linux-gnu", "sparc64", (TABLES,)),
    # With relaxation, a static program crashes before main.
    "alpha": Variant("alpha", "alpha-linux-gnu", "alpha", ("-Wl,--no-relax",)),
}
