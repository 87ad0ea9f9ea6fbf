/** Works on the text, so the rest of the URL keeps its spelling. */
export function withoutFragment(url: string): string {
  return url.replace(/#.*/, '');
}
