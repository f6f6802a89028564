"""Reading tables from text files, workbooks and Parquet, and describing their columns."""
