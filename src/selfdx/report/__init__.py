"""From judgments to summary.json, the terminal's table, the report page and W&B.

`summarise.py` works out every figure as the record that `summary.py` defines. Everything else shows that record.
"""
