"""Getting attempts in: readers, validation, the writer, the recorder and the simulator."""
