/** Describes a backend or a storage as plain data, so that it can be sent to a worker thread. */
export interface PluginDescriptor<Options = unknown> {
  /** Shown in logs, so it must contain no secrets. */
  readonly description: string
  /** URL of the module that implements it. */
  readonly module: string
  readonly options: Options
}
