/* Containers and pods: knowing one by its cgroup, and what its runtime says of it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define CONTAINER_ID_MAX 64
#define CONTAINER_SHORT_ID 12
#define CONTAINER_NAME_MAX 255

typedef enum ContainerKind {
	CONTAINER_NONE,
	CONTAINER_PODMAN,
	CONTAINER_DOCKER,
	CONTAINER_OTHER, /* of containerd or CRI-O */
	CONTAINER_POD,   /* of Kubernetes */
} ContainerKind;

typedef struct ContainerId {
	ContainerKind kind;
	char text[CONTAINER_ID_MAX + 1]; /* 64 hex digits, or a pod's UID */
} ContainerId;

/* What the last name of a cgroup's path says that it is, under either cgroup driver. */
ContainerId container_id_parse(const char *path);

/* The texts are printable, and empty where the runtime does not tell. */
typedef struct ContainerInfo {
	char name[CONTAINER_NAME_MAX + 1];
	char image[CONTAINER_NAME_MAX + 1];
	/* It has a health check or a timeout. podman tells only once the program has started. */
	bool probed;
} ContainerInfo;

/* pid is any process of the container. -ENOENT if no name is to be found, or not yet. */
int container_describe(const ContainerId *id, pid_t pid, ContainerInfo *ret);
