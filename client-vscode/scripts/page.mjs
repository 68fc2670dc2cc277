// The Markdown of the extension's page, where no relative address leads anywhere.
import { basename } from "node:path/posix";

const RELATIVE_PICTURE = /!\[([^\]]*)\]\((?!\w+:)([^)]+)\)(\n*)/g;
const RELATIVE_LINK = /\[([^\]]*)\]\((?!\w+:|#)[^)]+\)/g;

/**
 * VS Code shows only the pictures that it loads over HTTPS: none from the package, and no `data:`.
 * `picturesUrl` serves docs/images. Without it they are left out, and not shown broken.
 */
export function forExtensionPage(markdown, picturesUrl) {
  if (picturesUrl && !picturesUrl.startsWith("https://")) {
    throw new Error(`VS Code shows no pictures from ${picturesUrl}: it must start with https://`);
  }
  const picture = (_, text, path, end) =>
    picturesUrl ? `![${text}](${picturesUrl.replace(/\/$/, "")}/${basename(path)})${end}` : "";
  return markdown.replace(RELATIVE_PICTURE, picture).replace(RELATIVE_LINK, "$1");
}
