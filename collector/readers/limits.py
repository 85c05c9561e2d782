"""The stated limits, set well above what a trial produces. docs/files.md lists them."""

MIB = 2**20

LONGEST_LINE = 16 * MIB  # characters
LONGEST_VALUE = 10_000  # characters in any cell but a candidate list
MOST_COLUMNS = 1_000
MOST_CANDIDATES = 100_000  # in one list
MOST_PACKING = 500  # a streamed file may unpack to this many times its size, or LARGEST_DOCUMENT
LARGEST_DOCUMENT = 1_024 * MIB  # a workbook or JSON document, unpacked: these are read whole
MOST_SHEET_CELLS = 50_000_000  # rows times columns
HEADER_WITHIN = 100  # lines

CHUNK_ROWS = 250_000
CHUNK_CHARACTERS = 24 * MIB
