/**
 * Connection settings by connector name: `kafka` holds the brokers. The run's options override those given to
 * `defineJob`. Values that cannot be sent to a worker thread, such as a token provider, must be given to `defineJob`.
 */
export type ConnectorSettings = Readonly<Record<string, object | undefined>>
