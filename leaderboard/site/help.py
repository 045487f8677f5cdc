"""What `kernel-zoo` prints when it is given no command."""

# Written out, because asking each command would import them all.
COMMANDS = {
    "Measure": {
        "run_benchmarks": "check, time and upload a kernel's implementations",
        "inspect_implementation": "show a CUDA kernel's registers, spills and occupancy",
        "new_kernel": "start a kernel of your own",
        "import_kernels": "bring problems from KernelBench, FlashInfer-Bench or SOL-ExecBench",
        "audit_cases": "show whether a kernel's cases catch its mutants",
    },
    "Use results": {
        "serve": "serve the dashboard and the REST API",
        "import_results": "upload another tool's results",
        "compare_results": "say whether one set of results is slower than another",
    },
    "Run a fleet": {
        "submit": "send your code to be checked, timed and ranked by a worker",
        "enqueue_benchmarks": "queue a kernel for the workers",
        "run_worker": "run queued jobs on this machine",
    },
    "Administer": {
        "create_token": "make a token for uploads",
        "createsuperuser": "make an admin's login",
        "promote_cases": "make new and edited cases count towards ranks",
        "accept_problem": "keep the ranks after an edit that changes no answer",
        "migrate": "bring the database up to date after an upgrade",
        "export_data": "write the whole database to one file",
        "restore_data": "load that file into an empty database",
        "rebuild": "derive results and standings anew from the documents",
    },
}


def overview(program: str) -> str:
    lines = [f"usage: {program} COMMAND [--help]"]
    for title, commands in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:24}{does}" for name, does in commands.items())]
    lines += ["", f"To begin: {program} run_benchmarks --kernel nms"]
    lines += [f"Django's own commands work too; {program} help --commands lists them."]
    return "\n".join(lines)
