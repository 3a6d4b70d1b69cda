// A JSON value as YAML, for reading.

const BARE = /^[A-Za-z_/][\w./-]*(:[\w./-]+)*$/;
const KEYWORD = /^(true|false|null|yes|no|on|off|y|n)$/i;

const isNested = (value) =>
  typeof value === "object" && value !== null && !JSON.isRawJSON?.(value) && Object.keys(value).length > 0;

// Quotes keep "1" apart from 1.
function scalar(value) {
  if (typeof value !== "string") return JSON.stringify(value);
  return BARE.test(value) && !KEYWORD.test(value) ? value : JSON.stringify(value);
}

const indented = (line) => `  ${line}`;

function lines(value) {
  if (typeof value === "string" && value.includes("\n")) {
    return [value.endsWith("\n") ? "|" : "|-", ...value.replace(/\n$/, "").split("\n")];
  }
  if (!isNested(value)) return [scalar(value)];
  if (Array.isArray(value)) {
    return value.flatMap((item) => lines(item).map((line, index) => (index ? indented(line) : `- ${line}`)));
  }
  return Object.entries(value).flatMap(([name, item]) => {
    const below = lines(item);
    if (isNested(item)) return [`${scalar(name)}:`, ...(Array.isArray(item) ? below : below.map(indented))];
    return [`${scalar(name)}: ${below[0]}`, ...below.slice(1).map(indented)];
  });
}

export const yaml = (value) => lines(value).join("\n");
