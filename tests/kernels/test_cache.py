"""The cache never gives other code than was asked for, and mends itself."""

import os
import shutil

from helpers import SMALL, cli, results, write

from brstudy import load_results

VARIANT = """
    from brstudy.kernels.jit import compiled
    from brstudy.learners import linear

    @compiled
    class Logistic(linear.Logistic):
        def learn(self, rows, label):
            self.evaluate(rows[0])
            self.learn_evaluated({label})

    class Variant(linear.Linear):
        def __init__(self, schema, seed=0):
            super().__init__(schema, seed)
            self.core = Logistic(*self.core)
"""


def test_an_edited_compiled_part_runs_anew_and_leaves_the_bundled_one_alone(here):
    write("conf/model/variant.yaml", "_target_: variant.Variant\n")
    accuracies = []
    for label in ("1 - label", "0 + label"):
        write("variant.py", VARIANT.format(label=label))
        cli("study.models=[variant,linear]", *SMALL)
        accuracies.append(list(load_results("adhoc")["accuracy"]))
    (contrary, plain), (faithful, _) = accuracies
    assert contrary < 0.5 < plain == faithful

    (here / "elsewhere").mkdir()
    cli("model=linear", *SMALL, cwd=here / "elsewhere")
    assert list(load_results("adhoc", here / "elsewhere")["accuracy"]) == [plain]


def one_bit_flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGES = [one_bit_flipped, lambda content: content[: len(content) // 2], lambda content: b""]


def test_a_damaged_cache_of_kernels_and_databases_heals(here):
    study = ["model=no_change", "study.grid.trainer.window=[50,100]", *SMALL]
    cli(*study)
    expected, cache = results(load_results("adhoc")), here / "cache"
    shutil.rmtree("mlruns")
    shutil.copytree(os.environ["BRSTUDY_CACHE_DIR"], cache, ignore=shutil.ignore_patterns("*.part"))
    files = sorted(path for path in cache.rglob("*") if path.is_file())
    files = [path for path in files if "maker._make" not in path.name]  # it compiles slowly
    for number, path in enumerate(files):
        path.write_bytes(DAMAGES[number % 3](path.read_bytes() or b"x"))
    damaged = {path: path.read_bytes() for path in files}

    cli(*study, env=os.environ | {"BRSTUDY_CACHE_DIR": str(cache)})
    assert results(load_results("adhoc")).equals(expected)
    mended = {
        path.relative_to(cache).parts[0] for path in files if path.read_bytes() != damaged[path]
    }
    assert mended == {"kernels", "databases", "sources"}
