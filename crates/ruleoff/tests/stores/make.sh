#!/usr/bin/env bash
# make.sh RULEOFF FOLDER   makes the project that is kept here for each format version. One that is here is never made again.
set -euo pipefail
ruleoff=$(realpath "$1") kept=$(realpath "$2")
cd "$(mktemp -d)"
export RULEOFF_AUTHOR=tester
mkdir models
: > ruleoff.toml
cat > models/details.toml <<END
from = "positions"
[lookups]
quote = { table = "prices", on = "security_id" }
[fields]
value = { expr = "quantity * quote.price", type = "decimal(18,2)" }
END
printf 'from = "details"\ngroup_by = []\n[fields]\ntotal = "sum(value)"\n' > models/totals.toml
prices() { printf 'security_id,effective_date,price\nA,2024-01-31,%s\n' "$1" > prices.csv; }
positions() { printf '%s\n' entity_id,effective_date,security_id,quantity "$@" > positions.csv; }

prices 10
positions F1,2024-01-31,A,2 F2,2024-01-31,A,5 F1,2024-02-01,A,3
$ruleoff load prices.csv positions.csv              # commit 1
$ruleoff build                                      # 2 and 3
$ruleoff close --through 2024-01-31                 # 4
positions F3,2024-01-31,A,many
$ruleoff load positions.csv || true                 # 5, which keeps a reject
prices 11
$ruleoff load prices.csv
$ruleoff restate --entity F1 --reason Corrected
echo 'twice = "value * 2"' >> models/details.toml
$ruleoff build --fields twice
$ruleoff build
$ruleoff waive --reason Small
printf 'AsOfDate,TradeId,RiskClass,DeltaSensitivities,DeltaCcy,Underlying,Type\n2024-01-31,T1,Equity,1.5,USD,ACME,Spot\n' > delta.csv
$ruleoff load --feed frtb delta.csv
echo 'not a real password' | $ruleoff user add auditor --role reader
$ruleoff compact
$ruleoff backup "$kept"
find "$kept" \( -name .gitignore -o -name _claim \) -delete
rm -rf "$kept/store/locks"
