"""Compare default fits of the corrupted data sets with BoTorch's accuracy and time."""

import pandas as pd
from common import build_parser, report_table
from held_out import compare_with_peers, print_means, score_case


def main() -> None:
    parser = build_parser(__doc__, requires_data=True)
    parser.add_argument("--kernel")
    parser.add_argument("--cases", nargs="+", help="default: all")
    arguments = parser.parse_args()
    directory = arguments.data / "cases"
    botorch = pd.read_csv(directory / "botorch.csv")
    peers = botorch[botorch["method"].str.startswith("robust")]
    table = pd.DataFrame(
        score_case(directory, case_name, arguments.seed, arguments.kernel)
        for case_name in arguments.cases or sorted(set(peers["case"]))
    )
    table = compare_with_peers(table, peers)
    botorch_seconds = botorch[botorch["method"] == "robust"].set_index("case")["seconds"]
    table["time_ratio"] = table["seconds"] / table["case"].map(botorch_seconds)
    report_table(table, arguments.out, "cases")
    print_means(table)


if __name__ == "__main__":
    main()
