"""What a trial is: vocabulary, plan, tables, and the records as columns."""
