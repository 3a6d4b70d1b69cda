// A client-go informer of all pods, on protobuf, for the benchmark. It says when it has synced, and goes on watching.
//
// KUBE_FEATURE_WatchListClient=true makes it ask for a consistent streaming list, as client-go does from 1.35 on.
package main

import (
	"log"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.ContentType = runtime.ContentTypeProtobuf
	pods := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods().Informer()
	go pods.Run(make(chan struct{}))
	// WaitForCacheSync looks only every 100 ms.
	for !pods.HasSynced() {
		time.Sleep(time.Millisecond)
	}
	log.Printf("holds %d pods", len(pods.GetStore().ListKeys()))
	select {}
}
