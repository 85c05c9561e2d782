"""The stated limits, set well above what a trial produces. docs/reference/files.md lists them."""

MIB = 2**20

LONGEST_LINE = 16 * MIB  # characters
LONGEST_VALUE = 10_000  # characters in any cell but a candidate list
MOST_COLUMNS = 1_000
MOST_CANDIDATES = 100_000  # in one list
MOST_PACKING = 500  # a file may unpack to this many times its size,
FREELY_UNPACKED = 32 * MIB  # or to this much
LARGEST_DOCUMENT = 1_024 * MIB  # a workbook or JSON document, unpacked: these are read whole
MOST_SHEET_CELLS = 50_000_000  # rows times columns
MOST_JSON_OBJECTS = 5_000_000  # and lists, in a document: each takes some 200 bytes
MOST_JSON_VALUES = 30_000_000
MOST_SCORES = 200_000_000  # in a file's arrays
MOST_BAD_ROWS = 1_000_000
HEADER_WITHIN = 100  # lines

CHUNK_ROWS = 250_000
CHUNK_LINES = 1_000_000
CHUNK_CHARACTERS = 24 * MIB
MOST_FORECAST_HOURS = 168  # a week
