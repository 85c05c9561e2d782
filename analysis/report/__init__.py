"""Reports: results become one document model, and each format renders that model."""
