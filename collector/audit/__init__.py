"""What is done to stored records, with a trail: corrections, the diary and merges."""
