from pathlib import Path


def test_new_items_may_lack_the_label_that_the_command_names(pcg):
    rows = [f"{'ab'[number % 2]},{number % 2 * 9},{number}" for number in range(20)]
    Path("old.csv").write_text("\n".join(["kind,size,age", *rows]))
    Path("new.csv").write_text("age,size\n3,9\n4,0\n")
    trained = pcg("run forward.pct --data old.csv --label kind --test-data new.csv --out first")
    assert trained.code == 0, trained.err
    for name in ("data", "test-data"):
        pcg(f"run first/model.safetensors --{name} new.csv --label kind --out {name}")
        assert Path(name, "predictions.csv").read_text().split() == ["item,predicted", "1,b", "2,a"]
    misspelt = pcg("run first/model.safetensors --data old.csv --label knd")
    assert "did you mean 'kind'?" in misspelt.err
