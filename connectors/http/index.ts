export type { AlertmanagerAlert } from './alertmanager/alert.ts'
export { alertmanagerSink, type AlertmanagerSinkOptions } from './alertmanager/sink.ts'
export type { HttpEndpointOptions, HttpRetryOptions } from './endpoint.ts'
export { httpSink, type HttpSinkOptions } from './sink.ts'
