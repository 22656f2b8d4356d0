"""From a call to a file: values, buffer, encoded records, destination."""
