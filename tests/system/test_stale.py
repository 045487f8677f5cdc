"""`--stale` against a real server."""

import json

from tests.runner.toy import HONEST, Toy
from tests.servers import installation


def test_stale_runs_only_what_the_board_lacks(tmp_path):
    toy = Toy.create(tmp_path)
    toy.write("kernels/toy/implementations/cpu/picky", prepare="raise NotImplementedError")
    with installation(tmp_path / "server", ZOO_KERNEL_PATH=toy.env["ZOO_KERNEL_PATH"]) as zoo:
        zoo.start()

        def run_stale(*arguments):
            env = {"ZOO_SERVER": zoo.url, "ZOO_TOKEN": zoo.token}
            with toy.start("--stale", "--output", "-", *arguments, **env) as process:
                out, err = process.communicate()
            assert process.returncode == 0, err
            return {
                document["implementation"]["name"]: [c["test_case_id"] for c in document["cases"]]
                for document in map(json.loads, out.splitlines())
            }

        assert run_stale("--case", "small") == {"picky": ["small"], "plain": ["small"]}
        assert run_stale() == {"picky": ["large"], "plain": ["large"]}
        assert run_stale() == {}
        toy.write("kernels/toy/implementations/cpu/plain", f"{HONEST}  # edited")
        assert run_stale() == {"plain": ["small", "large"]}
        assert run_stale() == {}
