"""Names from a symbol table alone, in a layout that crosses the slices of its index."""

from harness import run, symbol_address

COUNT = 1500


def test_every_byte_has_the_name_of_the_innermost_symbol_around_it(client, directory):
    lines, expected = [".text", "first:"], []

    def add(size, name, symbol=False):
        if symbol:
            lines.extend([f".type {name}, @function", f".size {name}, {size}", f"{name}:"])
        lines.append(f".skip {size}")
        expected.extend([name] * size)

    lines += [".type outer, @function", "outer:"]
    add(1, "outer")
    for i in range(COUNT):
        add(1 + i % 3, f"inner{i}", symbol=True)
        add(1, "outer")
    lines.append(".size outer, . - outer")
    add(1000, None)
    lines.append("label:")
    add(2000, "label")
    add(2, "last", symbol=True)
    add(2000, None)
    (directory / "layout.s").write_text("\n".join(lines) + "\n")
    path = directory / "layout.so"
    run("gcc", "-shared", "-nostdlib", directory / "layout.s", "-o", path)
    first = symbol_address(path, "first")
    addresses = [hex(first + offset) for offset in range(len(expected))]
    answers = client.call("symbolize", path=str(path), addresses=addresses[::-1])["addresses"]
    assert [answer["frames"][0].get("function") for answer in answers] == expected[::-1]
