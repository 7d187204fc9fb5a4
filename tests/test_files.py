"""A model file is never silently changed, lost or exposed."""

import json
import os
import stat
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from fip_nb import FiP, files

RELEASED = Path(__file__).parent / "models/format_1.fip"
TENSORS = {"a": torch.arange(3.0), "b": torch.tensor(True), "empty": torch.ones(0, 2), "c": torch.ones(1, 1).bfloat16()}
CONTENT = {"labels": ["é", 1e-7, None, float("inf")]}
posix = pytest.mark.skipif(os.name != "posix", reason="modes and links are those of POSIX")


def write(path, content=CONTENT):
    files.write(path, TENSORS, content, kind="example", version=1)


def read(path):
    return files.read(path, kind="example", version=1)


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "example.fip")
    return tmp_path / "example.fip"


def test_no_flipped_bit_changes_what_is_read(path):
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :])
        try:
            tensors, content = read(path)
        except ValueError as error:
            assert "damaged" in str(error) or "not a fip_nb" in str(error)
            refused += 1
        else:
            assert content == CONTENT
            torch.testing.assert_close(tensors, TENSORS, atol=0, rtol=0)
    assert 0.9 * len(whole) < refused


@pytest.mark.parametrize("where", [0, 0.01, 0.5, 0.9])
def test_a_model_with_a_zeroed_block_is_damaged(tmp_path, where):
    FiP.load(RELEASED).save(path := tmp_path / "model.fip")
    data = bytearray(path.read_bytes())
    start = next(i for i in range(int(where * len(data)), len(data)) if data[i])
    data[start : start + 512] = bytes(512)
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        FiP.load(path)


@pytest.mark.parametrize("metadata", ["{", "[]", "3", '{"kind": "model"}', '{"kind": "model", "version": "one"}'])
def test_broken_metadata_is_damage(tmp_path, metadata):
    safetensors.torch.save_file(TENSORS, tmp_path / "model.fip", {"fip_nb": metadata})
    with pytest.raises(ValueError, match="damaged"):
        FiP.load(tmp_path / "model.fip")


@pytest.mark.parametrize("size", [2**31, 2**62, 10**30, -1])
def test_absurd_sizes_are_damage(tmp_path, size):
    data, path = RELEASED.read_bytes(), tmp_path / "model.fip"
    end = 8 + int.from_bytes(data[:8], "little")
    broken = [(size % 2**64).to_bytes(8, "little") + data[8:]]
    for change in ({"shape": [size, size]}, {"shape": [size, 0], "data_offsets": [0, 0]}, {"data_offsets": [0, size]}):
        header = json.loads(data[8:end])
        header["rows"] |= change
        text = json.dumps(header).encode()
        broken.append(len(text).to_bytes(8, "little") + text + data[end:])
    for content in broken:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            FiP.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_path_need_not_be_utf_8(tmp_path):
    write(path := tmp_path / os.fsdecode(b"caf\xe9.fip"))
    assert read(path)[1] == CONTENT


def test_a_released_model_with_a_part_missing_is_damaged(tmp_path):
    """These files have no checksum. Only the training rows are optional."""
    tensors, path = safetensors.torch.load_file(RELEASED), tmp_path / "model.fip"
    with safe_open(RELEASED, "pt") as file:
        header = json.loads(file.metadata()["fip_nb"])

    def without(mapping, key):
        return {name: value for name, value in mapping.items() if name != key}

    broken = [(without(tensors, name), header) for name in without(tensors, "rows")]
    broken += [(tensors, header | {"content": without(header["content"], key)}) for key in header["content"]]
    for kept, metadata in broken:
        safetensors.torch.save_file(kept, path, {"fip_nb": json.dumps(metadata)})
        with pytest.raises(ValueError, match="damaged"):
            FiP.load(path)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_saving_keeps_the_mode_and_the_draft_is_private(path, mode, monkeypatch):
    path.chmod(mode)
    drafts = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: drafts.append(stat.S_IMODE(os.fstat(descriptor).st_mode)))
    write(path, "new")
    assert read(path)[1] == "new" and stat.S_IMODE(path.stat().st_mode) == mode and drafts == [0o600]


@posix
def test_a_new_file_has_the_usual_mode(path):
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_saving_keeps_the_owner_and_group(path):
    os.chown(path, 1234, 5678)
    write(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@posix
@pytest.mark.parametrize("dangling", [False, True])
def test_saving_through_a_link_updates_its_target(path, dangling):
    (link := path.with_name("latest.fip")).symlink_to(path.name)
    if dangling:
        path.unlink()
    write(link, "new")
    assert link.is_symlink() and read(path)[1] == "new"


@posix
def test_only_an_ordinary_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name, reason in [("pipe", "not an ordinary"), ("loop", "not an ordinary"), (".", "a folder"), ("a/b", "exist")]:
        with pytest.raises(OSError, match=reason):
            write(tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == ["loop", "pipe"]


def test_a_full_disk_leaves_the_old_file_and_no_draft(path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        write(path, "new")
    assert read(path)[1] == CONTENT and os.listdir(path.parent) == [path.name]
