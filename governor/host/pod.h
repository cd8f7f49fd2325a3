/*
 * What memgov knows of a Kubernetes pod. `memgovctl follow-pods` learns it from the API server, and
 * leaves it for the daemon in one file for each pod, named by its UID.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "host/container.h"

/* In the runtime directory. */
#define PODS_DIR "pods"

/* As a label or an annotation. */
#define POD_ADMIT_KEY "memgov.io/admit"
#define POD_SIZE_KEY "memgov.io/size"

typedef enum PodAdmit {
	POD_ADMIT_BY_POLICY,
	POD_ADMIT_YES,
	POD_ADMIT_NO,
} PodAdmit;

typedef struct Pod {
	char name[CONTAINER_NAME_MAX + 1];   /* "namespace/name" */
	char family[CONTAINER_NAME_MAX + 1]; /* shared by the pods that one controller makes */
	PodAdmit admit;
	uint64_t size_bytes; /* 0: not stated */
	bool probed;         /* the kubelet might end it for standing still */
} Pod;

/* From a v1.Pod. -EBADMSG if it is none. *ret_bad_key is set if that key's value was ignored. */
int pod_from_api(const json_t *object, Pod *ret, const char **ret_bad_key);

/* -EINVAL for a UID that no pod has. */
int pod_write(int dir_fd, const char *uid, const Pod *pod);
int pod_read(int runtime_fd, const char *uid, Pod *ret);
bool pod_uid_is_valid(const char *uid);
