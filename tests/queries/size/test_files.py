"""Which file holds each tensor."""

import pytest

from tests.support.tied_weights import TABLE_BYTES, load, size_of, tied_head

SPLIT = {"kernels_in": "a", "delegate_in": "b"}
NOT_LOADED = "(a .ptd that is not loaded)"


@pytest.mark.parametrize("fold", [False, True])
def test_each_tensor_names_its_file(db, fold):
    load(db, tied_head(**SPLIT))
    table = db.size(by="tensor", fold=fold)
    assert table.columns[-1] == "file"
    tables = table[table.bytes == TABLE_BYTES]
    assert sorted(tables.file) == ["a.ptd", "b.ptd"]
    assert set(tables.module) == {"head + embed"}
    files = table.set_index("tensor").file
    assert (files["mix.weight"], files["(XnnpackBackend graph)"]) == ("b.ptd", "model.pte")


@pytest.mark.parametrize("fold", [False, True])
def test_a_weight_whose_file_is_not_loaded_is_listed_and_not_counted(db, fold):
    files = tied_head(**SPLIT)
    load(db, files, without=["b.ptd"])
    table = db.size(by="tensor", fold=fold)
    absent = table.attrs["not_loaded"]
    assert {row["module"] for row in absent} == {"head + embed", "mix"}
    assert table.bytes.sum() == size_of(files) - len(files["b.ptd"])
    assert table.bytes.dtype == "int64"
    assert table.bytes.min() > 0


@pytest.mark.parametrize("name", ["a.ptd", "b.ptd"])
def test_its_shape_gives_the_bytes_that_its_file_holds(db, name):
    files = tied_head(**SPLIT)
    load(db, files, without=[name])
    absent = db.size(by="tensor").attrs["not_loaded"]
    db.load(files[name], model=db.models().model[0])
    table = db.size(by="tensor")
    held = table[table.dtype.notna() & ~table.file.isin(files)]
    assert absent
    assert sorted((row["bytes"], row["dtype"]) for row in absent) == sorted(
        zip(held.bytes, held.dtype, strict=True)
    )
    assert table.attrs["not_loaded"] == []


def test_its_size_is_not_printed_as_zero(run, tmp_path):
    (tmp_path / "model.pte").write_bytes(tied_head(**SPLIT)["model.pte"])
    run("load", "m.etdb", "model.pte")
    lines = run("size", "m.etdb", "--by", "tensor", "--format", "markdown").stdout.splitlines()
    absent = [line for line in lines if NOT_LOADED in line]
    assert len(absent) == 4
    assert sum(f" {TABLE_BYTES} |" in line for line in absent) == 2
    assert not any(" 0 |" in line or "0.0 |" in line for line in absent)
