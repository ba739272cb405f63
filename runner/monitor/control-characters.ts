/** Escapes control characters, so that text from records cannot move the cursor or start a new line. */
export function escapeControlCharacters(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`)
}
