/** The parameters that say how a file or a message is read, each with a label and an example. */
export const OPTIONS = {
  timezone: ["Time zone", "Europe/Berlin"],
  time_format: ["Time format", "day-first, seconds, %d/%m/%Y %H:%M"],
  separator: ["Separator", "comma, semicolon, tab"],
  decimal: ["Decimal mark", "point, comma"],
  encoding: ["Encoding", "windows-1252"],
  header_line: ["Header line", "1"],
  sheet: ["Sheet", "A name or a number"],
  records: ["Records", "A JSON path or an XML element"],
} as const;
