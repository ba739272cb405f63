// Each entry point of the built package imports this module first. A bundler that has copied it also has copied modules
// that locate worker threads, backends and add-ons by their own URL, and that would fail later with unrelated errors.

// Module hooks, such as those of tsx and of mocking libraries, append a query to the URL.
if (!/\/core\/util\/bundle-guard\.js([?#]|$)/.test(import.meta.url)) {
  throw new Error(
    'Millrace was copied into a bundle, where it cannot load its worker threads, backends and add-ons. Mark it as ' +
      "external, as with esbuild's --external:millrace, and install it beside the bundle",
  )
}
