"""`symbolize` against llvm-symbolizer, on random addresses in large real programs."""

import pytest
from symbolizers import SUBJECTS, differences, llvm_frames, random_code_addresses

COUNT = 10_000


@pytest.mark.parametrize("subject", SUBJECTS)
def test_files_lines_and_inline_depths_agree_with_llvm_symbolizer(subject, client, directory):
    path = SUBJECTS[subject](directory)
    addresses = random_code_addresses(path, COUNT)
    ours = client.call("symbolize", path=str(path), addresses=addresses)["addresses"]
    different = differences(ours, llvm_frames(path, addresses))
    print(f"{subject}: {len(different)} of {COUNT} differ")
    assert len(different) <= COUNT // 1000, different[:5]
    assert sum("line" in answer["frames"][0] for answer in ours) > COUNT * 0.5
    assert sum(len(answer["frames"]) > 1 for answer in ours) > COUNT * 0.05
