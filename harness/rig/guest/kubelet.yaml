apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# As on EKS. The request for this certificate tells the guard a node's role.
serverTLSBootstrap: true
# No image can be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
syncFrequency: 10s
