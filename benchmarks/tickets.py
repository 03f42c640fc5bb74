"""A project of random tickets for features.py, with its dataset in any format.

python benchmarks/tickets.py FILE writes the CSV beside FILE again, in the format of FILE's name.
"""

import csv
import gzip
import json
import random
import shutil
import sys
from pathlib import Path

WORDS = ["the", "parcel", "invoice", "café", "crashed", "late", "refund", "Zürich", "東京"]


def project(
    folder: Path, cases: int, words: int = 12, metric: object = "exact_match", **own: object
) -> Path:
    """Tickets that the stand-in is asked to repeat. One in ten fails. `own` joins the prompt."""
    draw = random.Random(cases)
    (folder / "prompts").mkdir(parents=True)
    settings = {"model": "gpt-6-luna", "judge_model": "gpt-6-sol", "n_tries": 1, "dataset": "d.csv"}
    (folder / "llmeval.yaml").write_text(json.dumps(settings))
    tests = {"metrics": [metric], **own.pop("tests", {})}
    prompt = {"prompt": "SAY <<ticket>>", "tests": tests} | own
    (folder / "prompts/p.yaml").write_text(json.dumps(prompt))
    shutil.copy(Path(__file__).parent / "programs/mine.py", folder)
    with (folder / "d.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "n", "ticket", "expected"])
        for n in range(1, cases + 1):
            text = " ".join(draw.choices(WORDS, k=words))
            writer.writerow([f"t{n}", n, text, text if n % 10 else "something else"])
    return folder


def convert(target: Path) -> None:
    import openpyxl
    import pyarrow.parquet
    import yaml

    with target.with_name("d.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    lines = "\n".join(map(json.dumps, rows))
    match target.name.removeprefix("d."):
        case "xlsx":
            sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            for row in table:
                sheet.append(row)
            book.save(target)
        case "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), target)
        case "jsonl":
            target.write_text(lines)
        case "jsonl.gz":
            target.write_bytes(gzip.compress(lines.encode()))
        case "json":
            target.write_text(json.dumps({"examples": rows}, indent=1))
        case "tsv":
            target.write_text("\n".join(map("\t".join, table)), encoding="gb18030")
        case "yaml":
            target.write_text(yaml.dump(rows, Dumper=yaml.CSafeDumper, allow_unicode=True), "utf-8")


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
