// An informer of ConfigMaps with the official Node client, which says what it sees.

import console from "node:console";
import process from "node:process";
import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";

const namespace = process.argv[2];
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const path = `/api/v1/namespaces/${namespace}/configmaps`;
const informer = makeInformer(config, path, () => api.listNamespacedConfigMap({ namespace }));
informer.on("add", ({ metadata }) => console.error(`added ${metadata.name}`));
informer.on("error", (error) => {
  throw error;
});
await informer.start();
