"""The sizes past which sqltree refuses its input, or pools it."""

MAX_COLUMNS = 5_000
MAX_CLASSES = 500
MANY_CATEGORIES = 1_000  # in a column of more, the values of too few rows are pooled
FEWEST_CATEGORY_ROWS = 3
MAX_CATEGORIES = 250_000  # for each column; rarer values are pooled, not refused
MAX_NODES = 2_000_000  # over all the trees of a model
MAX_DEPTH = 10_000
MAX_FILE_BYTES = 1 << 30
FEWEST_GROUP_ROWS = 50  # a smaller group is scored by the tree of all rows
MAX_GROUPS = 10_000
