# What each part of Troupe may do on the hub: `clusterWide`, and `namespaced` in its own namespace.
# templates/rbac.yaml adds up the parts that are switched on.

always:
  clusterWide:
    # To find a deployment in another namespace, and to clear the Leases of one that is gone.
    - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      resourceNames: &leases [troupe-clusters, troupe-placements, troupe-addons, troupe-works, troupe-seaweed]
      verbs: [delete]
    - { apiGroups: [''], resources: [events], verbs: [get, create] }
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      resourceNames: &crds
        - managedclusters.cluster.open-cluster-management.io
        - managedclustersets.cluster.open-cluster-management.io
        - managedclustersetbindings.cluster.open-cluster-management.io
        - placements.cluster.open-cluster-management.io
        - placementdecisions.cluster.open-cluster-management.io
        - addonplacementscores.cluster.open-cluster-management.io
        - clustermanagementaddons.addon.open-cluster-management.io
        - managedclusteraddons.addon.open-cluster-management.io
        - addontemplates.addon.open-cluster-management.io
        - addondeploymentconfigs.addon.open-cluster-management.io
        - manifestworks.work.open-cluster-management.io
        - manifestworkreplicasets.work.open-cluster-management.io
        - charts.troupe.dev
        - sources.troupe.dev
        - overrides.troupe.dev
        - notifiers.troupe.dev
        - apitokens.auth.troupe.dev
        - seaweeds.seaweed.seaweedfs.com
        - buckets.seaweed.seaweedfs.com
        - s3identities.seaweed.seaweedfs.com
        - s3credentials.seaweed.seaweedfs.com
        - s3policies.seaweed.seaweedfs.com
        - s3policybindings.seaweed.seaweedfs.com
        - resourcereferencegrants.seaweed.seaweedfs.com
      verbs: [get]
  namespaced:
    - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
    - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: *leases, verbs: [get, patch] }

manageCrds:
  clusterWide:
    # RBAC cannot limit a create by name.
    - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create] }
    - {
        apiGroups: [apiextensions.k8s.io],
        resources: [customresourcedefinitions],
        resourceNames: *crds,
        verbs: [patch],
      }

clusters:
  clusterWide:
    - { apiGroups: [''], resources: [namespaces], verbs: [list, watch, create] }
    - apiGroups: &cluster [cluster.open-cluster-management.io]
      resources: [managedclusters]
      verbs: [get, list, watch, create, patch, delete]
    - { apiGroups: *cluster, resources: [managedclusters/status], verbs: [patch] }
    - { apiGroups: *cluster, resources: [managedclustersets], verbs: [list, watch, create] }
    - { apiGroups: *cluster, resources: [managedclustersets/join], verbs: [create] }
    # On a hub with OCM's webhook, this is required to accept a cluster.
    - { apiGroups: [register.open-cluster-management.io], resources: [managedclusters/accept], verbs: [update] }
    # Each apply and each uninstall is confirmed by an uncached read of the hub.
    - { apiGroups: &addon [addon.open-cluster-management.io], resources: [managedclusteraddons], verbs: [get, list] }
    - { apiGroups: *addon, resources: [clustermanagementaddons], verbs: [get, list] }
  namespaced:
    # Kubeconfigs, in which it renews tokens; the tunnels' tokens; the key with which replicas authenticate each
    # other; and the records of kept data.
    - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch, create, patch, delete] }

placements:
  clusterWide:
    - { apiGroups: *cluster, resources: [managedclusters, placements], verbs: [get, list, watch] }
    - apiGroups: *cluster
      resources: [managedclustersets, managedclustersetbindings, addonplacementscores]
      verbs: [list, watch]
    - { apiGroups: *cluster, resources: [placementdecisions], verbs: [list, watch, create, patch, delete] }
    - apiGroups: *cluster
      resources:
        [placements/status, placementdecisions/status, managedclustersets/status, managedclustersetbindings/status]
      verbs: [patch]
    # Required to set owner references where OwnerReferencesPermissionEnforcement is enabled.
    - { apiGroups: *cluster, resources: [placements/finalizers], verbs: [update] }

addons:
  clusterWide:
    - { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch] }
    - { apiGroups: *cluster, resources: [managedclusters, placements], verbs: [get, list, watch] }
    - { apiGroups: *cluster, resources: [placementdecisions], verbs: [list, watch] }
    - { apiGroups: *addon, resources: [addontemplates, addondeploymentconfigs], verbs: [get, list, watch] }
    - { apiGroups: [troupe.dev], resources: [charts, sources, overrides, notifiers], verbs: [get, list, watch] }
    - { apiGroups: [troupe.dev], resources: [sources/status, notifiers/status], verbs: [patch] }
    - { apiGroups: *addon, resources: [clustermanagementaddons], verbs: [get, list, watch, patch] }
    - { apiGroups: *addon, resources: [managedclusteraddons], verbs: [get, list, watch, create, patch, delete] }
    - { apiGroups: *addon, resources: [clustermanagementaddons/status, managedclusteraddons/status], verbs: [patch] }
    - apiGroups: *addon
      resources: [clustermanagementaddons/finalizers, managedclusteraddons/finalizers]
      verbs: [update]
    - apiGroups: [work.open-cluster-management.io]
      resources: [manifestworks]
      # OCM's webhook asks for execute-as when a work has an executor.
      verbs: [get, list, watch, create, patch, delete, execute-as]
  namespaced:
    # Revisions, and the records of charts' releases and of kept data. Notifiers watch the last.
    - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch, create, patch, delete] }

works:
  clusterWide:
    # It labels a cluster's namespace before it applies the works there.
    - { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch, patch] }
    # To withhold a work is an edit, for which the admission policy asks for execute-as. One that expires is deleted.
    - apiGroups: [work.open-cluster-management.io]
      resources: [manifestworks]
      verbs: [get, list, watch, create, patch, delete, execute-as]
    - { apiGroups: [work.open-cluster-management.io], resources: [manifestworks/status], verbs: [patch] }
    - { apiGroups: *cluster, resources: [managedclusters, placements], verbs: [get, list, watch] }
    - {
        apiGroups: *cluster,
        resources: [managedclustersets, managedclustersetbindings, placementdecisions],
        verbs: [list, watch],
      }
    - {
        apiGroups: [work.open-cluster-management.io],
        resources: [manifestworkreplicasets],
        verbs: [get, list, watch, patch],
      }
    - { apiGroups: [work.open-cluster-management.io], resources: [manifestworkreplicasets/status], verbs: [patch] }
    # Each set owns an empty one, by which `--cascade=orphan` is recognised.
    - { apiGroups: [apps], resources: [controllerrevisions], verbs: [get, create, delete] }
    # To see whether OCM's work controller runs with sets on.
    - { apiGroups: [apps], resources: [deployments], verbs: [list] }
  namespaced:
    # Which sets are older than the controller.
    - { apiGroups: [''], resources: [configmaps], verbs: [create] }
    - { apiGroups: [''], resources: [configmaps], resourceNames: [troupe-work-sets], verbs: [get, list, watch, patch] }

seaweed:
  clusterWide:
    # This includes the kinds that Troupe does not run, whose objects get an Event.
    - { apiGroups: &seaweed [seaweed.seaweedfs.com], resources: ['*'], verbs: [get, list, watch] }
    - apiGroups: *seaweed
      resources: [buckets, s3identities, s3credentials, s3policies, s3policybindings]
      verbs: [patch]
    - apiGroups: *seaweed
      resources:
        [
          seaweeds/status,
          buckets/status,
          s3identities/status,
          s3credentials/status,
          s3policies/status,
          s3policybindings/status,
        ]
      verbs: [patch]
    - { apiGroups: *seaweed, resources: [seaweeds/finalizers, s3credentials/finalizers], verbs: [update] }
    # For the namespaceSelector of a grant, and to see whether a member is the hub itself.
    - { apiGroups: [''], resources: [namespaces], verbs: [list, watch] }
    - apiGroups: [apps]
      resources: [statefulsets, deployments, daemonsets]
      verbs: &manage [get, list, watch, create, patch, delete]
    - { apiGroups: [''], resources: [services, configmaps], verbs: *manage }
    - { apiGroups: [batch], resources: [jobs, cronjobs], verbs: *manage }
    - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *manage }
    - { apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: *manage }
    - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch, create, patch] }
    - { apiGroups: [''], resources: [pods], verbs: [list, delete] }
    - { apiGroups: [''], resources: [events], verbs: [list] }
    # To manage buckets and users. A WebSocket needs `get`, and on newer API servers `create` too.
    - { apiGroups: [''], resources: [pods/portforward], verbs: [get, create] }
    - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch] }
    # For keys, certificates and configs. Without the clusters controller, also to connect to the members.
    - { apiGroups: [''], resources: [secrets], verbs: *manage }
    # For spec.tls, where cert-manager issues the certificate.
    - { apiGroups: &certManager [cert-manager.io], resources: [certificates], verbs: [list, create, patch, delete] }
    - { apiGroups: *certManager, resources: [certificates/status], verbs: [patch] }
    - { apiGroups: *certManager, resources: [issuers, clusterissuers], verbs: [get] }
    # To see whether the SeaweedFS operator is running.
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      resourceNames: [674006ec.seaweedfs.com]
      verbs: [list, watch]
    # To see which members opt in.
    - { apiGroups: *cluster, resources: [managedclusters], verbs: [list, watch] }

api:
  clusterWide:
    - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
    - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
    # Each call impersonates its caller. The second rule is for uids and for userextras/KEY, whose keys are not known.
    - { apiGroups: [''], resources: [users, groups, serviceaccounts], verbs: [impersonate] }
    - { apiGroups: [authentication.k8s.io], resources: ['*'], verbs: [impersonate] }
    - { apiGroups: [auth.troupe.dev], resources: [apitokens], verbs: [get, list, create, delete] }
    - { apiGroups: [''], resources: [serviceaccounts], verbs: [get] }
    # A push webhook sets an annotation.
    - { apiGroups: [troupe.dev], resources: [sources], verbs: [patch] }
    # The console's viewers share one watch of each.
    - { apiGroups: *cluster, resources: [managedclusters], verbs: [list, watch] }
    - { apiGroups: *addon, resources: [clustermanagementaddons, managedclusteraddons], verbs: [list, watch] }

readChartValues:
  clusterWide:
    - { apiGroups: [''], resources: [configmaps, secrets], verbs: [list, watch] }

agentCredentials:
  clusterWide:
    - { apiGroups: [''], resources: [serviceaccounts], verbs: [get, list, watch, create, patch, delete] }
    # Troupe grants both verbs to OCM's agent, and RBAC lets it grant only what it has.
    - { apiGroups: [''], resources: [serviceaccounts/token], verbs: [create, subscribe] }
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, rolebindings]
      verbs: [get, list, watch, create, patch, delete]
    # It reads a role before it binds it.
    - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get] }
    - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch] }

ownManagers:
  clusterWide:
    # For the certificates of add-ons that have a manager of their own, on pushed clusters.
    - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, create] }

signers:
  clusterWide:
    - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update] }
    - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/status], verbs: [patch] }
