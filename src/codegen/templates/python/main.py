@@ main
USAGE = "arguments: DATA.csv [--start | --given | --at NAME=VALUE,...]"
WORDS = {
    **dict.fromkeys(["", "NA", ".", "#N/A"], np.nan),
    **dict.fromkeys(["TRUE", "True", "true"], 1.0),
    **dict.fromkeys(["FALSE", "False", "false"], 0.0),
}


def read_csv(path):
    """The columns that the model uses."""
    import csv

    with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            records = filter(None, csv.reader(file, strict=True, skipinitialspace=True))
            header = [name.strip() for name in next(records, [])]
            used = {name: header.index(name) for v in MODEL.observed for name in locate(v, header)}
            columns = {name: [] for name in used}
            for row, cells in enumerate(records, 1):
                if len(cells) != len(header):
                    raise InputError(f"row {row} does not have {len(header)} cells")
                for name, position in used.items():
                    cell = cells[position].strip()
                    try:
                        columns[name].append(WORDS[cell] if cell in WORDS else float(cell))
                    except ValueError:
                        raise InputError(f"`{name}` is not a number in row {row}") from None
        except csv.Error as cause:
            raise InputError(f"cannot read {path}: {cause}") from None
    return {name: np.array(values) for name, values in columns.items()}


def run(arguments):
    import time

    options = {"--start": {}, "--given": {}, "--at": {}}
    try:
        for option, text in zip(arguments[1::2], arguments[2::2]):
            pairs = (item.split("=") for item in text.split(","))
            options[option].update({name.strip(): float(value) for name, value in pairs})
    except (KeyError, ValueError):
        raise InputError(USAGE) from None
    if len(arguments) % 2 == 0:
        raise InputError(USAGE)
    columns = read_csv(arguments[0])
    if options["--at"]:
        return evaluate(columns, options["--at"])
    clock = time.perf_counter()
    result = fit(columns, options["--start"], options["--given"])
    result["timing"] = {"compute_s": time.perf_counter() - clock}
    for p in result["parameters"]:
        p["ci"] = [p["estimate"] + side * 1.959963984540054 * p["std_error"] for side in (-1, 1)]
        p["p_value"] = 2.0 * special.ndtr(-abs(p["estimate"]) / (p["std_error"] + 1e-300))
    return result


def main():
    """Ends with status 2 if the input is wrong, and 3 if there is no solution."""
    import json
    import sys

    try:
        print(json.dumps(run(sys.argv[1:]), default=np.ndarray.tolist))
    except (InputError, OSError, Refusal) as error:
        print(f"error: {error}", file=sys.stderr)
        return 3 if isinstance(error, Refusal) else 2
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
