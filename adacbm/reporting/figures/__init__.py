"""A sweep's figures. Each kind is a function from one dataset's cells to the charts that they allow."""
